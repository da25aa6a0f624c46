# Runs a Vivado script in plain Tcl, and prints each of Vivado's commands, its words apart by tabs.
# A query gives back what it was asked for.
proc unknown {command args} {
    if {[string match get_* $command]} { return [lindex $args end] }
    puts [join [list $command {*}[string map {"\n" " "} $args]] \t]
}
source [lindex $argv 0]
