std_msgs/Header header  # the input frame's
Track[] tracks          # by id
