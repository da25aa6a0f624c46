# Whether one frame's mask and boxes describe the scene. Both are empty unless it is STABLE.

uint8 STABLE=0
uint8 LEARNING=1
uint8 LIGHTING_CHANGE=2
uint8 CAMERA_MOVING=3

std_msgs/Header header  # the input frame's
uint8 state
string reason           # the figures behind the state and a line of advice; empty when STABLE
