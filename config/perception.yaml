# The whole pipeline on one camera. docs/settings.md lists every parameter.
/**:
  ros__parameters:
    executor: auto
    image_topic: image
/**/foreground:
  ros__parameters:
    min_area: 100
/**/tracker:
  ros__parameters:
    targets_topic: foreground/boxes
/**/initializer:
  ros__parameters:
    continuous: false
/**/overlay:
  ros__parameters:
    longest_side: 1280
