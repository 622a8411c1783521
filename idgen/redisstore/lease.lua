-- KEYS: the hash of leases, and the counter that picks a first slot.
-- ARGV: the operation, then its arguments. An empty reply means "not the owner".

-- No grant passes the server's clock by more than horizon. That bound is all
-- that is known after a loss, so horizon is a stored format. margin allows for
-- a new server whose clock is behind the old one's.
local horizon, margin = 30000, 1000

local leases, op = KEYS[1], ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function text(n) return string.format('%.0f', n) end

local function read(field)
  local reserved, owner = string.match(redis.call('HGET', leases, field) or '0 ', '^(%d+) (.*)$')
  return owner, tonumber(reserved)
end

local function write(field, owner, reserved)
  redis.call('HSET', leases, field, text(reserved) .. ' ' .. owner)
end

local function slots()
  local fields = {}
  for _, field in ipairs(redis.call('HKEYS', leases)) do
    if string.match(field, '^%d+$') then fields[#fields + 1] = field end
  end
  return fields
end

-- floor is the last timestamp that a forgotten holder may have used. The owners
-- on record may be stale, so all must take a slot again, above floor.
local floor = tonumber(redis.call('HGET', leases, 'floor') or 0)
local this = server()
if redis.call('HGET', leases, 'server') ~= this then
  floor = math.max(floor, now + horizon + margin)
  for _, field in ipairs(slots()) do
    local _, reserved = read(field)
    write(field, '', reserved)
  end
  redis.call('HSET', leases, 'floor', text(floor), 'server', this)
end

if op == 'bind' then
  redis.call('HSETNX', leases, 'layout', ARGV[2])
  return {redis.call('HGET', leases, 'layout'), text(now)}
end

if op == 'slots' then
  local reply = {text(redis.call('INCR', KEYS[2]) - 1)}
  for _, field in ipairs(slots()) do
    reply[#reply + 1] = field .. ' ' .. redis.call('HGET', leases, field)
  end
  return reply
end

local field, caller, wanted = ARGV[2], ARGV[3], tonumber(ARGV[4])
local owner, reserved = read(field)
local granted = math.min(wanted, now + horizon)

if op == 'acquire' then
  local seenOwner, seenReserved = ARGV[5], tonumber(ARGV[6])
  -- The caller owns the slot already if this is the client's second try.
  if owner ~= caller and (owner ~= seenOwner or reserved ~= seenReserved) then return {} end
  local after = math.max(seenReserved, floor)
  reserved = math.max(reserved, after, granted)
  write(field, caller, reserved)
  return {text(after), text(reserved)}
end

if owner ~= caller then return {} end
if op == 'renew' then
  write(field, caller, math.max(reserved, granted))
else
  write(field, '', wanted)
end
return {text(granted)}
