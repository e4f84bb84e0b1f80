-- A lock that is one expiring key. In front of this file stand its constants, `checks.lua`, and
-- the protocol, which defines owns, take and free.

local key, fence_key, tombstone_key = KEYS[1], KEYS[2], KEYS[3]
local operations = {}

-- Never shortens, so a late duplicate cannot undo an extension.
local function prolong(lease)
  if redis.call('PTTL', key) < tonumber(lease) then redis.call('PEXPIRE', key, lease) end
end

local function now_us()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- The fence is kept until the clock is well past it.
local function keep_fence(fence, at_us, call)
  local keep_ms = math.floor((fence - at_us) / 1000) + FENCE_MEMORY_MS
  call('SET', fence_key, ('%.0f'):format(fence), 'PX', ('%.0f'):format(keep_ms))
end

function operations.acquire(owner, lease, fenced, check_eviction)
  if check_eviction == 'true' then refuse_if_evicting() end
  local expires_in = redis.call('PTTL', key)
  local is_free = expires_in == -2
  if not is_free and not owns(key, owner) then return { 0, expires_in } end
  local last_fence, tombstone = unpack(redis.call('MGET', fence_key, tombstone_key))
  if tombstone then return { 0, -1 } end
  if is_free then
    refuse_if_queue_in_use(KEYS[4])
    take(key, owner, lease)
  else
    prolong(lease)
  end
  if fenced ~= 'true' then return { 1, -1 } end
  local at_us = now_us()
  local fence = math.max(at_us, (tonumber(last_fence) or 0) + 1)
  keep_fence(fence, at_us, redis.call)
  return { 1, fence }
end

function operations.renew(owner, lease)
  if not owns(key, owner) then return { 0 } end
  prolong(lease)
  return { 1 }
end

-- The removal comes first, since a full Redis refuses a script only if its first write adds data.
function operations.transfer(owner, successor, lease)
  if owns(key, owner) and not redis.call('GET', KEYS[5]) then
    local left_ms = math.max(redis.call('PTTL', key), 1)
    redis.call('DEL', key)
    take(key, successor, ('%.0f'):format(left_ms))
    redis.call('SET', tombstone_key, '', 'PX', LONG_TOMBSTONE_MS)
  end
  return operations.renew(successor, lease)
end

-- A full Redis may refuse the rest if there was no lock to free, and that must not hide the answer.
function operations.release(owner, tombstone_ms, channel, used_fence)
  local held = owns(key, owner)
  if held then free(key, channel) end
  if tonumber(tombstone_ms) > 0 then redis.pcall('SET', tombstone_key, '', 'PX', tombstone_ms) end
  if used_fence ~= '0' then
    local at_us = now_us()
    local fence = math.min(used_fence + 0, at_us + FARTHEST_FENCE_MS * 1000)
    if fence >= at_us and fence > (tonumber(redis.call('GET', fence_key)) or 0) then
      keep_fence(fence, at_us, redis.pcall)
    end
  end
  return { held and 1 or 0 }
end

function operations.inspect()
  return { redis.call('PTTL', key) }
end

return operations[ARGV[1]](unpack(ARGV, 2))
