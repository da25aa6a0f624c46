# Each section starts one node. docs/settings.md lists every parameter.
/**/overlay:
  ros__parameters:
    image_topic: image
