-- Reasons to refuse an acquire, each of which would otherwise give the lock two holders.
-- `mod.rs` turns the words that are raised here into messages.

-- Not every server lets a script read its policy.
local function refuse_if_evicting()
  local info = redis.pcall('INFO', 'memory')
  local policy = type(info) == 'string' and info:match('maxmemory_policy:([%w-]+)')
  if policy and policy ~= 'noeviction' and not info:find('\nmaxmemory:0%s') then
    error('MAY_EVICT ' .. policy .. ' ')
  end
end

-- A key with a lock's name is often the data that the lock protects. It is a lock only if it
-- expires, and holds nothing but one of our owner ids.
local function refuse_if_single_key_lock(name)
  if redis.call('PTTL', name) < 0 then return end
  local owner = redis.pcall('GETRANGE', name, 0, 40)
  if type(owner) ~= 'string' then
    owner = redis.pcall('HLEN', name) == 1 and redis.call('HKEYS', name)[1] or ''
  end
  if owner:find('^' .. ('%x'):rep(24) .. '$') or owner:find('^' .. ('%x'):rep(24) .. '%.[%d.]+$') then
    error('HELD_AS_SINGLE_KEY')
  end
end

-- The header of a queue says until when it is in use. In format 1, the lines of a string do.
local function refuse_if_queue_in_use(queue)
  local members = redis.pcall('ZRANGEBYLEX', queue, '[!', '(#')
  local busy_until = tonumber((members[1] or ''):match('^! (%d+)')) or 0
  if members.err then
    local text = redis.call('GET', queue)
    for at in text:gmatch('\nG %S+ %d+ %d+ (%d+)') do busy_until = math.max(busy_until, at + 0) end
    for at in text:gmatch('\nW %S+ %d+ %d+ (%d+)') do busy_until = math.max(busy_until, at + SILENCE_MS) end
  end
  if busy_until == 0 then return end
  local time = redis.call('TIME')
  if busy_until > time[1] * 1000 + time[2] / 1000 then error('HELD_AS_QUEUE') end
end

