-- The plain protocol: a string key whose value is the owner.

local function owns(key, owner) return redis.call('GET', key) == owner end

local function take(key, owner, lease) redis.call('SET', key, owner, 'NX', 'PX', lease) end

local function free(key) redis.call('DEL', key) end
