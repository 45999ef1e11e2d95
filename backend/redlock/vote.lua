-- Asks for this node's vote. Given a channel, a request that is refused will be
-- told of the release. Returns one of:
--   {'yes', a token above every earlier one here}
--   {'held', milliseconds left}       by a hold, or a value that is not ours
--   {'contested', milliseconds left}  by a vote that may yet be undone
--   {'young', seconds of quarantine left}
local ttl, label, min_uptime, channel = ARGV[3], ARGV[4], tonumber(ARGV[5]), ARGV[6]

if min_uptime > 0 then
  local uptime = tonumber(string.match(redis.call('INFO', 'server'), 'uptime_in_seconds:(%-?%d+)'))
  if uptime < min_uptime then return {'young', min_uptime - uptime} end
end

-- An equal attempt has reached this server under a second name, and gets no second vote.
if not value or owner == id and owner_attempt < attempt then
  take('0', label, ttl)
  return {'yes', propose(last, microseconds())}
end

if channel and owner ~= id then
  redis.call('HSET', waiters, id, channel)
  if redis.call('PTTL', waiters) < tonumber(ttl) then redis.call('PEXPIRE', waiters, ttl) end
end
return {owner_token == '0' and 'contested' or 'held', redis.call('PTTL', lock)}
