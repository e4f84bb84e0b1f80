-- Stands in front of the script under test, which then sees the time given as the last argument.
-- The key's expiry by that time, and the published messages, are kept beside the key.
local real, virtual_us = redis, tonumber(table.remove(ARGV))
local commands = {}

function commands.TIME()
  return { math.floor(virtual_us / 1000000), virtual_us % 1000000 }
end

function commands.PEXPIRE(key, ttl)
  real.call('SET', key .. ':expires_at', ('%.0f'):format(math.floor(virtual_us / 1000) + ttl))
end

function commands.PUBLISH(_, message)
  real.call('RPUSH', KEYS[1] .. ':published', message)
end

local function through(call)
  return function(name, ...)
    if commands[name] then return commands[name](...) end
    return call(name, ...)
  end
end
local redis = { call = through(real.call), pcall = through(real.pcall) }

