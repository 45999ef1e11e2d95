-- Returns the value of a lock: false if it is free, and '' if it is not a string.
local function read(lock)
  local value = redis.pcall('GET', lock)
  if type(value) ~= 'table' then return value end
  if not string.find(value.err, 'WRONGTYPE', 1, true) then error(value) end
  return ''
end

local function starts(value, prefix)
  return value and string.sub(value, 1, #prefix) == prefix
end

-- Lua's own conversion rounds to 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Keeps a token in the key last until a TTL after this server's clock has passed
-- it. From then on the clock alone makes later tokens higher.
local function remember(last, token, now, ttl)
  redis.call('SET', last, digits(token), 'PX', digits(ttl + math.max(0, math.ceil((token - now) / 1000))))
end

-- Returns a token above every earlier one of this server.
local function propose(last, now)
  return math.max(now, (tonumber(redis.call('GET', last)) or 0) + 1)
end

