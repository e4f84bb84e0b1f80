-- A lock that is one expiring key. The protocol in front of this file defines owns, take and free.

local key, fence_key, tombstone_key = KEYS[1], KEYS[2], KEYS[3]
local operations = {}

-- Never shortens, so a late duplicate cannot undo an extension.
local function prolong(lease)
  if redis.call('PTTL', key) < tonumber(lease) then redis.call('PEXPIRE', key, lease) end
end

local function next_fence(last)
  local time = redis.call('TIME')
  local now_us = time[1] * 1000000 + time[2]
  local fence = math.max(now_us, (tonumber(last) or 0) + 1)
  local keep_ms = math.floor((fence - now_us) / 1000) + FENCE_MEMORY_MS
  redis.call('SET', fence_key, ('%.0f'):format(fence), 'PX', ('%.0f'):format(keep_ms))
  return fence
end

function operations.acquire(owner, lease, fenced)
  local expires_in = redis.call('PTTL', key)
  local is_free = expires_in == -2
  if not is_free and not owns(key, owner) then return { 0, expires_in } end
  local last_fence, tombstone = unpack(redis.call('MGET', fence_key, tombstone_key))
  if tombstone then return { 0, -1 } end
  if is_free then take(key, owner, lease) else prolong(lease) end
  return { 1, fenced == 'true' and next_fence(last_fence) or -1 }
end

function operations.renew(owner, lease)
  if not owns(key, owner) then return { 0 } end
  prolong(lease)
  return { 1 }
end

function operations.release(owner, tombstone_ms, channel)
  local held = owns(key, owner)
  if held then free(key, channel) end
  if tonumber(tombstone_ms) > 0 then redis.call('SET', tombstone_key, '', 'PX', tombstone_ms) end
  return { held and 1 or 0 }
end

function operations.inspect()
  return { redis.call('PTTL', key) }
end

return operations[ARGV[1]](unpack(ARGV, 2))
