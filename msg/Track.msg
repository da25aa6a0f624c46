# One target in one frame.

uint8 TRACKING=0
uint8 OCCLUDED=1  # out of sight for a short while
uint8 LOST=2      # out of the frame, or out of sight for long

uint32 id         # from 1; never reused while the node runs
string label
uint8 state
float64 confidence  # from 0 to 1

# In pixels, from the image's top-left corner. The last one known, unless the state is TRACKING.
float64 x
float64 y
float64 width
float64 height

# Of the box's centre, in pixels a second. 0 unless the state is TRACKING.
float64 velocity_x
float64 velocity_y

# Unit vector towards the box's centre, in the camera's optical frame. 0 without a calibration.
geometry_msgs/Vector3 bearing
