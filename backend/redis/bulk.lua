-- Does for many locks at once what acquire_quick.lua and release_quick.lua do for
-- one. Returns a token for each lock to take, and then 1 for each to free, or 0
-- wherever the full script must decide.
--
--   KEYS  the queues of all, the locks of all, the last tokens of those to take
--   ARGV  the TTL, the ids of all, the labels of those to take
local ttl, all = ARGV[1], #KEYS - (#ARGV - 1)
local takes = #KEYS - 2 * all
local nobody_waits = redis.call('EXISTS', unpack(KEYS, 1, all)) == 0
local results = {}

if takes > 0 then
  local time = redis.call('TIME')
  local text = time[1] .. string.sub('00000' .. time[2], -6)
  local token, lasts = tonumber(text), redis.call('MGET', unpack(KEYS, 2 * all + 1))
  for i = 1, takes do
    -- Raising the last token does no harm if the lock then proves to be taken.
    results[i] = (nobody_waits or redis.call('EXISTS', KEYS[i]) == 0)
      and (tonumber(lasts[i]) or 0) < token
      and redis.call('SET', KEYS[2 * all + i], text, 'PX', ttl, lasts[i] and 'XX' or 'NX')
      and redis.call('SET', KEYS[all + i], 'anylock x ' .. ARGV[1 + i] .. ' ' .. text .. ' ' .. ARGV[1 + all + i], 'PX', ttl, 'NX')
      and token or 0
  end
end

-- The deletion comes last, so that a run which fails has freed nothing.
if takes < all then
  local values, ours = redis.call('MGET', unpack(KEYS, all + takes + 1, 2 * all)), {}
  for i = takes + 1, all do
    local prefix = 'anylock x ' .. ARGV[1 + i] .. ' '
    results[i] = 0
    if string.sub(values[i - takes] or '', 1, #prefix) == prefix and (nobody_waits or redis.call('EXISTS', KEYS[i]) == 0) then
      results[i], ours[#ours + 1] = 1, KEYS[all + i]
    end
  end
  if #ours > 0 then redis.call('DEL', unpack(ours)) end
end
return results
