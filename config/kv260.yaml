# The pipeline on a KV260. One process owns the overlay, so these nodes must share one.
/**:
  ros__parameters:
    executor: kv260
    image_topic: image
    warm_up_width: 1280
    warm_up_height: 720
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
    longest_side: 640
