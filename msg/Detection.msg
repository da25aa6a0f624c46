string label
float64 score  # from 0 to 1

# In pixels, from the image's top-left corner.
float64 x
float64 y
float64 width
float64 height
