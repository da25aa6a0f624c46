"""How the bundled SiamRPN++ model is made. Run `python -m training --help`."""
