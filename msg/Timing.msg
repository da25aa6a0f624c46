# How long one frame took. Durations come from a monotonic clock, also under simulated time.

std_msgs/Header header  # the input frame's
string executor         # the executor that really ran

float64 queue_wait_ms   # from arrival until the worker took the frame
Stage[] stages          # in the order in which they ran
float64 total_ms        # from arrival until the results were published

# From the header's stamp until the results were published, on the node's ROS clock.
# NaN if the frame has no stamp or its stamp is in the future.
float64 age_ms

float64 deadline_ms     # NaN until the frame period has been measured
bool missed             # total_ms exceeded deadline_ms

# Counts since the node was activated. None of the last three is a deadline miss.
uint64 answered         # frames with results, this one included
uint64 dropped          # replaced by a newer frame, in the node or on a reliable input
uint64 lost             # never delivered on a best-effort or lossless input, as far as DDS tells
uint64 rejected         # malformed, oversized or of an unusable encoding
