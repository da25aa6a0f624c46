# The outcome of one attempt to make a map from this frame and the first view.

std_msgs/Header header  # the input frame's
builtin_interfaces/Time first_view_stamp

bool initialized
string reason       # one word or a few; docs/initialization.md lists them
string explanation  # the figures behind the reason, and advice

uint32 features
uint32 matches
uint32 inliers
uint32 points       # 0 unless initialized. Their scale is arbitrary: the median depth is 1
float64 parallax    # in degrees; 0 if the attempt did not get that far
