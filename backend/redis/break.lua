-- Ends the hold of this id, or every hold if it is empty. Returns 1 if it ended any.
local value, found = read(lock)
if id == '' then
  value, found = false, redis.call('DEL', lock) == 1
  drop_readers('+inf')
else
  value, found = unlock(value)
end
if not found then return 0 end
advance(value, milliseconds())
return 1
