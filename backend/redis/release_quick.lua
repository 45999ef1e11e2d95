-- Frees an exclusive hold that nobody waits for.
-- The keys and arguments are those of lock.lua and release.lua.
if not ARGV[3] and redis.call('EXISTS', KEYS[3]) == 0 then
  local value = redis.pcall('GET', KEYS[1])
  if type(value) == 'string' and string.find(value, 'anylock x ' .. ARGV[1] .. ' ', 1, true) == 1 then
    return redis.call('DEL', KEYS[1])
  end
end

