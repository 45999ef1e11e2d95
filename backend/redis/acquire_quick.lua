-- Takes a free lock that nobody waits for, with the clock as its token.
-- The keys and arguments are those of lock.lua and acquire.lua.
if ARGV[3] == 'x' and redis.call('EXISTS', KEYS[1], KEYS[3]) == 0 then
  local time = redis.call('TIME')
  local text = time[1] .. (#time[2] == 6 and time[2] or string.sub('00000' .. time[2], -6))
  local token = tonumber(text)
  local before = redis.call('SET', KEYS[2], text, 'PX', ARGV[2], 'GET')
  if (tonumber(before) or 0) < token then
    redis.call('SET', KEYS[1], 'anylock x ' .. ARGV[1] .. ' ' .. text .. ' ' .. ARGV[4], 'PX', ARGV[2])
    return token
  end
  redis.call('SET', KEYS[2], before, 'KEEPTTL') -- the clock is behind, so count on from this
end

