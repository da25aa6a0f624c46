"""The cores of the overlay."""

from tiercel.executors.kv260.layout import CoreLayout, Dma, Register

CROP = CoreLayout("crop", slot=0, version=1, dmas=(Dma("data"),))
CROP_HEADER_BEATS = 4
CROP_PLACE_BITS = 38  # below the point, of the 64 of a place in the frame
CROP_WEIGHT_BITS = 10  # the highest of those, which weigh the pixels on either side

CORRELATION = CoreLayout(
    "correlation",
    slot=1,
    version=1,
    dmas=(Dma("data"),),
    registers=(Register("side", bits=8), Register("size", bits=3), Register("shift", bits=5)),
)
CORRELATION_LANES = 4  # channels at once
CORRELATION_WINDOW = 5  # the side of the largest kernel
CORRELATION_MAX_SIDE = 128

# A beat is one point's x and y in both frames. The packet holds the points once for each pass.
NORMALIZE_ROWS, NORMALIZE_PASSES, NORMALIZE_COUNT_BITS = 4, 3, 15
NORMALIZE_INPUT_BITS = 26  # unsigned
NORMALIZE_SCALE_BITS, NORMALIZE_OUTPUT_BITS = 50, 16  # after the point
NORMALIZE = CoreLayout(
    "normalize",
    slot=2,
    version=1,
    dmas=(Dma("data"),),
    registers=(
        Register("count", NORMALIZE_COUNT_BITS),
        *(
            Register(f"{name}_{row}", result=True)
            for name in ("mean", "scale_low", "scale_high")
            for row in range(NORMALIZE_ROWS)
        ),
    ),
)

# A record is three beats: a descriptor, then left, right, top and bottom as int16. The packet
# holds the features, then whole groups of sought descriptors, one for each lane. Each of those
# gets 32 bits back: the index of the nearest feature, its distance, and that of the second.
HAMMING_LANES, HAMMING_RECORD_BEATS = 8, 3
HAMMING_INDEX_BITS, HAMMING_DISTANCE_BITS = 9, 9
HAMMING = CoreLayout(
    "hamming",
    slot=3,
    version=1,
    dmas=(Dma("data"),),
    registers=(Register("last_feature", HAMMING_INDEX_BITS), Register("last_group", 16)),
)

MIXTURE = CoreLayout(
    "mixture",
    slot=4,
    version=1,
    dmas=(Dma("frame"), Dma("state")),
    registers=(
        Register("frame_beats", 22),  # that come back
        Register("state_beats", 22),
        Register("grey", 1),
        Register("fresh", 1),  # take every mode for empty, whatever the state says
        Register("show_background", 1),  # in place of the mask
        Register("learning", 1),
        Register("rate", 26),
        Register("gain", 24),
        Register("kept", 24),
        Register("prior", 20),
        Register("dither", 8),
        Register("variance_threshold", 26),
        Register("match_threshold", 26),
        Register("background_ratio", 16),
        Register("initial_variance", 16),
        Register("min_variance", 16),
        Register("max_variance", 16),
        Register("shadow_threshold", 17),
        Register("shadow_value", 8),
    ),
)

CORES = (CROP, CORRELATION, NORMALIZE, HAMMING, MIXTURE)
