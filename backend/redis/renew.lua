-- Extends a reader's hold if its value starts with ARGV[3]. Returns {1} or {0}.
local now = milliseconds()
if not starts(reading(read(lock), now), ARGV[3]) then return {0} end
seat(id, now + ttl, now)
return {1}
