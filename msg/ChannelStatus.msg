# How one camera is being served. Times are in seconds.

string name
string input     # with any login hidden
string problem   # why no frames come; empty while they do
bool active      # it had detections or motion lately

float64 deadline
float64 rate        # results a second, over the last few seconds
float64 wait        # from the oldest frame that a result stands for until that result: the latest
float64 worst_wait  # the longest since the channel was added

uint64 received  # frames
uint64 served    # results
uint64 missed    # waits longer than the deadline
