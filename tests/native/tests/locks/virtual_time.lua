-- Stands in front of the script under test, which then sees the time given as the last argument.
-- Keys expire by that time, and published messages are kept in a list beside the key.
local real, virtual_us = redis, tonumber(table.remove(ARGV))
local virtual_ms = math.floor(virtual_us / 1000)
local commands = {}

function commands.TIME()
  return { math.floor(virtual_us / 1000000), virtual_us % 1000000 }
end

function commands.GET(key)
  local value, expires_at = unpack(real.call('HMGET', key, 'value', 'expires_at'))
  return value and tonumber(expires_at) > virtual_ms and value
end

function commands.SET(key, value, unit, ttl)
  assert(unit == 'PX')
  real.call('HSET', key, 'value', value, 'expires_at', ('%.0f'):format(virtual_ms + ttl))
end

function commands.PUBLISH(_, message)
  real.call('RPUSH', KEYS[1] .. ':published', message)
end

local function call(name, ...) return commands[name](...) end
local redis = { call = call, pcall = call }

