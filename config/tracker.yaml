# Each section starts one node. docs/settings.md lists every parameter.
/**/tracker:
  ros__parameters:
    executor: auto
    image_topic: image
    targets_topic: targets
