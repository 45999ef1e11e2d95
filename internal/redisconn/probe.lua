-- Tries what locking needs, on keys that never exist.
-- ARGV: the client's channel. Returns 1 if notices can be sent and received.
microseconds()
for _, key in ipairs(KEYS) do
  read(key)
  redis.call('PEXPIRE', key, 1)
end
if type(redis.pcall('PUBLISH', ARGV[1], '')) == 'table' then return 0 end
return redis.acl_check_cmd('SUBSCRIBE', ARGV[1]) and 1 or 0
