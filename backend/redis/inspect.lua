-- Returns the value of each hold.
local value = read(lock)
if value ~= READERS then return {value or nil} end
local holds = {}
for i, reader in ipairs(redis.call('ZRANGEBYSCORE', readers, digits(milliseconds()), '+inf')) do
  holds[i] = redis.call('HGET', entries, reader) or ''
end
return holds
