# Each section starts one node. docs/settings.md lists every parameter.
/**/scheduler:
  ros__parameters:
    executor: auto
    deadline: 1.0
    # channels:
    #   door: {input: "rtsp://192.0.2.10/stream", deadline: 0.5}
    #   yard: {topic: /yard/image_raw, rate: 5.0}
