-- Extends each lock of KEYS whose value still starts as expected.
-- ARGV: the TTL, then a prefix for each key. Returns 1 or 0 for each.
local kept = {}
for i, lock in ipairs(KEYS) do
  kept[i] = starts(read(lock), ARGV[i + 1]) and redis.call('PEXPIRE', lock, ARGV[1]) or 0
end
return kept
