"""What joins algorithms, free of ROS."""
