# Each section starts one node. docs/settings.md lists every parameter.
/**/detector:
  ros__parameters:
    executor: auto
