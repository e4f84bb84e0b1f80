-- The queue lock of `queue/mod.rs`, step for step. The reasons are given there.
--
-- KEYS[1] holds the whole state as one text, since each command in a script is billed:
-- the last fence, then one line for each grant (G), waiter (W) and tombstone (T).
-- Replies end with the time, in microseconds. Constants are set in front of this file.

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now_ms = math.floor(now_us / 1000)

local stored = redis.call('GET', KEYS[1]) or '0'
local fence = tonumber(stored:match('^%d+'))
local grants, waiters, tombstones, handoffs = {}, {}, {}, {}

-- Reading and writing the text is most of the work. So it is cut into its three parts first, and an
-- entry keeps its line until it changes.
local tombstones_at = stored:find('\nT', 1, true) or #stored + 1
local waiters_at = stored:find('\nW', 1, true) or tombstones_at
local grant_lines, waiter_lines = stored:sub(1, waiters_at - 1), stored:sub(waiters_at, tombstones_at - 1)

for owner, capacity, its_fence, expires_at, since in grant_lines:gmatch('\nG (%S+) (%d+) (%d+) (%d+) (%d+)') do
  grants[#grants + 1] = {
    owner = owner, capacity = tonumber(capacity), fence = tonumber(its_fence),
    expires_at = tonumber(expires_at), unclaimed_since = tonumber(since), -- 0 once claimed
  }
end
for line, owner, capacity, lease, heard_at, channel in waiter_lines:gmatch('\n(W (%S+) (%d+) (%d+) (%d+) (%S+))') do
  waiters[#waiters + 1] = {
    owner = owner, capacity = tonumber(capacity), lease = tonumber(lease),
    heard_at = tonumber(heard_at), channel = channel, line = line,
  }
end
for line, owner, ends_at in stored:sub(tombstones_at):gmatch('\n(T (%S+) (%d+))') do
  tombstones[#tombstones + 1] = { owner = owner, ends_at = tonumber(ends_at), line = line }
end

local function find(list, owner)
  for place = 1, #list do
    if list[place].owner == owner then return list[place], place end
  end
end

local function remove(list, owner)
  local _, place = find(list, owner)
  return place and table.remove(list, place)
end

local function drop_up_to(list, field, moment)
  for place = #list, 1, -1 do
    if list[place][field] <= moment then table.remove(list, place) end
  end
end

local function expire()
  local silent_until, ran_out_at = now_ms - SILENCE_MS, 0
  for _, grant in ipairs(grants) do
    if grant.expires_at <= now_ms then
      silent_until = math.max(silent_until, grant.unclaimed_since)
      ran_out_at = math.max(ran_out_at, grant.expires_at)
    end
  end
  if ran_out_at > 0 then
    for _, w in ipairs(waiters) do w.overdue_at = w.heard_at + math.max(OVERDUE_MS, math.floor(w.lease / 2)) end
    drop_up_to(waiters, 'overdue_at', ran_out_at)
  end
  drop_up_to(grants, 'expires_at', now_ms)
  drop_up_to(waiters, 'heard_at', silent_until)
  drop_up_to(tombstones, 'ends_at', now_ms)
end

local function admit()
  local capacity = math.huge
  for _, grant in ipairs(grants) do capacity = math.min(capacity, grant.capacity) end
  while waiters[1] do
    capacity = math.min(capacity, waiters[1].capacity)
    if #grants >= capacity then break end
    local grant = table.remove(waiters, 1)
    fence = math.max(now_us, fence + 1)
    grant.fence, grant.expires_at, grant.unclaimed_since = fence, now_ms + grant.lease, now_ms
    grants[#grants + 1] = grant
    handoffs[#handoffs + 1] = grant
  end
end

local function bury(owner, tombstone_ms)
  local stone = find(tombstones, owner)
  if stone then
    stone.ends_at, stone.line = math.max(stone.ends_at, now_ms + tombstone_ms), nil
  elseif tombstone_ms > 0 then
    tombstones[#tombstones + 1] = { owner = owner, ends_at = now_ms + tombstone_ms }
  end
  if #tombstones > MOST_TOMBSTONES then
    local soonest = 1
    for place, other in ipairs(tombstones) do
      if other.ends_at < tombstones[soonest].ends_at then soonest = place end
    end
    table.remove(tombstones, soonest)
  end
end

local function claim(grant, lease)
  grant.unclaimed_since = 0
  grant.expires_at = math.max(grant.expires_at, now_ms + lease)
end

local function enter(waiter, steal)
  local owner = waiter.owner
  if find(grants, owner) or find(waiters, owner) or find(tombstones, owner) then return end
  if steal then
    for _, victim in ipairs(grants) do bury(victim.owner, SHORT_TOMBSTONE_MS) end
    grants = {}
    table.insert(waiters, 1, waiter)
  elseif #waiters < MOST_WAITERS then
    waiters[#waiters + 1] = waiter
  end
end

local operations = {}

function operations.acquire(owner, lease, capacity, steal, enqueue, channel)
  lease = tonumber(lease)
  local waiter = find(waiters, owner)
  if waiter and waiter.heard_at + SILENCE_MS > now_ms then waiter.heard_at, waiter.line = now_ms, nil end
  expire()
  enter({ owner = owner, capacity = tonumber(capacity), lease = lease, heard_at = now_ms, channel = channel }, steal == 'true')
  admit()
  local grant = find(grants, owner)
  if grant then
    claim(grant, lease)
    remove(handoffs, owner)
    return { 1, grant.fence, grant.expires_at - now_ms }
  end
  local _, place = find(waiters, owner)
  local ahead = place and place - 1 or #waiters
  if enqueue ~= 'true' then
    remove(waiters, owner)
    admit()
  end
  local expires_in = -1
  for _, other in ipairs(grants) do
    if expires_in < 0 or other.expires_at - now_ms < expires_in then expires_in = other.expires_at - now_ms end
  end
  return { 0, ahead, expires_in }
end

function operations.renew(owner, its_fence, lease)
  expire()
  admit()
  local grant = find(grants, owner)
  if not grant or grant.fence ~= tonumber(its_fence) then return { 0 } end
  claim(grant, tonumber(lease))
  return { 1 }
end

function operations.release(owner, tombstone_ms)
  expire()
  local held = remove(grants, owner)
  bury(owner, tonumber(tombstone_ms))
  remove(waiters, owner)
  admit()
  return { held and 1 or 0 }
end

function operations.inspect()
  expire()
  admit()
  local reply = { #waiters }
  for _, grant in ipairs(grants) do
    table.insert(reply, grant.capacity)
    table.insert(reply, grant.fence)
    table.insert(reply, grant.expires_at - now_ms)
  end
  return reply
end

local reply = operations[ARGV[1]](unpack(ARGV, 2))

-- Numbers are written with %.0f, because tostring rounds them to 14 digits.
local lines = { ('%.0f'):format(fence) }
local idle_at = math.floor(fence / 1000) + FENCE_MEMORY_MS
for _, g in ipairs(grants) do
  lines[#lines + 1] = ('G %s %.0f %.0f %.0f %.0f'):format(g.owner, g.capacity, g.fence, g.expires_at, g.unclaimed_since)
  idle_at = math.max(idle_at, g.expires_at)
end
for _, w in ipairs(waiters) do
  lines[#lines + 1] = w.line or ('W %s %.0f %.0f %.0f %s'):format(w.owner, w.capacity, w.lease, w.heard_at, w.channel)
  if w.heard_at + SILENCE_MS > idle_at then idle_at = w.heard_at + SILENCE_MS end
end
for _, t in ipairs(tombstones) do
  lines[#lines + 1] = t.line or ('T %s %.0f'):format(t.owner, t.ends_at)
  if t.ends_at > idle_at then idle_at = t.ends_at end
end
local state = table.concat(lines, '\n')
if state ~= stored then
  redis.call('SET', KEYS[1], state, 'PX', ('%.0f'):format(math.max(1, idle_at - now_ms)))
end

-- A push is only a short cut, so a server that refuses it must not fail the operation.
for _, g in ipairs(handoffs) do
  redis.pcall('PUBLISH', g.channel, ('%s %.0f %.0f'):format(g.owner, g.fence, g.expires_at))
end

reply[#reply + 1] = now_us
return reply
