# Each section starts one node. docs/settings.md lists every parameter.
/**/foreground:
  ros__parameters:
    executor: auto
    image_topic: image
    deadline_ms: 0.0  # the measured frame period
