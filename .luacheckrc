-- What Redis gives a script, and the `require` that passoff/store/script.py adds.
std = "lua51"
read_globals = {"redis", "cjson", "cmsgpack", "ARGV"}
max_line_length = 120
ignore = {"212/_.*"}
