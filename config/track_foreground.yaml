# Track whatever moves in front of a fixed camera, and draw it on overlay/image.
/**:
  ros__parameters:
    image_topic: image
/**/foreground:
  ros__parameters:
    min_area: 100
/**/tracker:
  ros__parameters:
    targets_topic: foreground/boxes
    lost_timeout: 1.0
/**/overlay:
  ros__parameters:
    longest_side: 960
