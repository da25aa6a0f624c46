# Each section starts one node. docs/settings.md lists every parameter.
/**/initializer:
  ros__parameters:
    executor: auto
    image_topic: image
    continuous: false
