# A recording through the whole pipeline, to be watched. Set input to the bag or video.
/**/source:
  ros__parameters:
    lossless: true
    keep_stamps: true
/**/foreground:
  ros__parameters:
    lossless: true
    min_area: 100
/**/tracker:
  ros__parameters:
    lossless: true
    targets_topic: foreground/boxes
/**/initializer:
  ros__parameters:
    lossless: true
/**/overlay:
  ros__parameters:
    longest_side: 1280
