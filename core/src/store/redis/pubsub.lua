-- Redisson's protocol: a hash whose one field is the owner, with a hold count as its value.

local function owns(key, owner) return redis.call('HEXISTS', key, owner) == 1 end

-- The count is set, not incremented, so that a resent acquire needs no second release.
local function take(key, owner, lease)
  redis.call('HSET', key, owner, 1)
  redis.call('PEXPIRE', key, lease)
end

local function free(key, channel)
  redis.call('DEL', key)
  redis.pcall('PUBLISH', channel, '0')
end
