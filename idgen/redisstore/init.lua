-- KEYS: the hash that lists the counters, then counters to raise.
-- ARGV: a name and a least count for each of those.
local function below(a, b) return #a < #b or (#a == #b and a < b) end

for i = 2, #KEYS do
  local name, least = ARGV[2 * i - 3], ARGV[2 * i - 2]
  if below(redis.call('GET', KEYS[i]) or '', least) then redis.call('SET', KEYS[i], least) end
  -- Listed, so that its loss is noticed; its first use fills in the stripe.
  redis.call('HSETNX', KEYS[1], 'stripe:' .. name, '')
end
redis.call('HSET', KEYS[1], 'server', server())
return {}
