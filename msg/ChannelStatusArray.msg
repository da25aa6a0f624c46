std_msgs/Header header
float64 capacity  # frames a second that the detectors can answer, as measured
float64 demand    # frames a second that the deadlines need
ChannelStatus[] channels
