# The time that one step of a frame's processing took.
string name
float64 duration_ms
