-- KEYS: the hash that lists the counters, and one counter.
-- ARGV: its name, its stripe, how many to take, and 1 if the server is durable.
-- The reply is the recorded stripe and the count, or empty after a loss.
local list, key, field, stripe, n = KEYS[1], KEYS[2], 'stripe:' .. ARGV[1], ARGV[2], ARGV[3]

local vouched = redis.call('HGET', list, 'server')
if not vouched or vouched == 'lost' then return {} end
if ARGV[4] ~= '1' and vouched ~= server() then
  redis.call('HSET', list, 'server', 'lost')
  return {}
end

local recorded = redis.call('HGET', list, field)
if not recorded then
  redis.call('SETNX', key, '0')
  redis.call('HSET', list, field, stripe)
elseif redis.call('EXISTS', key) == 0 then
  return {}
elseif recorded == '' then
  redis.call('HSET', list, field, stripe)
elseif recorded ~= stripe then
  return {recorded, '0'}
end

redis.call('INCRBY', key, n)
return {stripe, redis.call('GET', key)}
