-- The queue lock of `queue/mod.rs`, step for step. The reasons are given there.
-- In front of this file stand its constants, `checks.lua`, `uncontended.lua` and `records.lua`.

local handoffs, operations = {}, {}

local function has_room(capacity)
  local holders = 0
  for tolerated, how_many in pairs(head.capacities) do
    holders, capacity = holders + how_many, math.min(capacity, tolerated)
  end
  return holders < math.min(capacity, MOST_PERMITS)
end

local function grant(owner, waiter, lease)
  head.fence = math.max(now_us, head.fence + 1)
  put(owner, { kind = 'G', fence = head.fence, capacity = waiter.capacity, since = now_ms, expires_at = now_ms + lease, label = waiter.label })
end

local function admit()
  local from = '[w'
  while head.waiting > 0 and has_room(math.huge) do
    local member = first_member(from, '(x')
    local waiter = load(member)
    from = '(' .. member
    if waiter and waiter.kind == 'W' then
      local patience = math.min(math.max(math.floor(waiter.lease / 2), OVERDUE_MS), OFFER_MS)
      if waiter.heard_at + patience <= head.lapsed_at then
        put(waiter.owner)
      elseif has_room(waiter.capacity) then
        local lease = waiter.lease <= LONGEST_HANDOFF_MS and waiter.lease or OFFER_MS
        grant(waiter.owner, waiter, lease)
        local message = ('%s %.0f %.0f'):format(waiter.owner, head.fence, now_ms + lease)
        handoffs[#handoffs + 1] = { owner = waiter.owner, channel = waiter.channel, message = message }
      else
        return
      end
    end
  end
end

local function grant_of(owner, fence)
  local e = find(owner)
  return e and e.fence == tonumber(fence) and e
end

local function prolong(owner, g, lease)
  local expires_at = math.max(g.expires_at, now_ms + lease)
  put(owner, { kind = 'G', fence = g.fence, capacity = g.capacity, since = g.since, expires_at = expires_at, label = g.label })
  return expires_at - now_ms
end

local function bury(owner, ends_at, robbed)
  put(owner, ends_at > now_ms and { kind = 'T', ends_at = ends_at, robbed = robbed })
end

local function holders()
  local grants = {}
  for _, member in ipairs(redis.call('ZRANGEBYLEX', key, '[g', '(h')) do
    local e = load(member)
    if e and e.kind == 'G' then grants[#grants + 1] = e end
  end
  return grants
end

local function hint(owner, is_full)
  local e, ahead = find(owner), head.waiting
  if e and e.kind == 'W' then
    ahead = ahead > 1 and redis.call('ZLEXCOUNT', key, '[w', ('(w%016.0f'):format(e.ticket)) or 0
  end
  local member = ahead < EXPIRY_WATCHERS and next(head.capacities) and first_member('[g', '(h')
  return { 0, math.min(ahead, MOST_COUNTED_AHEAD), member and member:sub(2, 17) - now_ms or -1, is_full and 1 or 0, e and e.robbed or 0 }
end

-- Each operation saves, and gives its reply. An argument that is not set is empty, or left off.

function operations.acquire(owner, lease, capacity, enqueue, channel, label, check_eviction, steal)
  local bidder = { kind = 'W', capacity = capacity + 0, lease = lease + 0, heard_at = now_ms, label = label or '', channel = channel }
  local e, is_full = find(owner), false
  if check_eviction == 'true' then refuse_if_evicting() end
  if not e then refuse_if_single_key_lock(KEYS[2]) end
  if e and e.kind == 'W' then
    bidder.ticket, bidder.label = e.ticket, e.label
    put(owner, bidder)
  elseif not e and steal == 'true' then
    for _, victim in ipairs(holders()) do bury(victim.owner, victim.expires_at + LONG_TOMBSTONE_MS, 1) end
    grant(owner, bidder, bidder.lease)
  end
  admit()

  if not find(owner) then
    if head.waiting == 0 and has_room(bidder.capacity) then
      grant(owner, bidder, bidder.lease)
    elseif head.waiting >= MOST_WAITERS then
      is_full = true
    elseif enqueue == 'true' then
      head.last_ticket = head.last_ticket + 1
      bidder.ticket = head.last_ticket
      put(owner, bidder)
    end
  end
  e = find(owner)
  if e and e.kind == 'G' then
    local valid_ms = prolong(owner, e, bidder.lease)
    for _, handoff in ipairs(handoffs) do
      if handoff.owner == owner then handoff.channel = '' end
    end
    save(true)
    return { 1, e.fence, valid_ms }
  elseif e and e.kind == 'W' and enqueue ~= 'true' then
    put(owner)
    admit()
  end
  save(true)
  return hint(owner, is_full)
end

function operations.renew(owner, fence, lease)
  admit()
  local g = grant_of(owner, fence)
  if g then prolong(owner, g, lease) end
  save()
  return { g and 1 or 0 }
end

function operations.transfer(owner, successor, fence, lease)
  local g = not find(successor) and grant_of(owner, fence)
  if g then
    bury(owner, now_ms + LONG_TOMBSTONE_MS, 0)
    prolong(successor, g, 0)
  end
  return operations.renew(successor, fence, lease)
end

function operations.release(owner, tombstone_ms, used_fence, is_resend)
  head.fence = math.max(head.fence, math.min(tonumber(used_fence or '') or 0, now_us + FARTHEST_FENCE_MS * 1000))
  local e = find(owner) or {}
  bury(owner, math.max(e.ends_at or 0, now_ms + tombstone_ms), e.robbed or 0)
  admit()
  save()
  return { (e.kind == 'G' or is_resend == 'true' and e.robbed ~= 1) and 1 or 0 }
end

function operations.inspect()
  admit()
  save()
  local reply = { head.waiting }
  for _, g in ipairs(holders()) do reply[#reply + 1] = g.record end
  return reply
end

local due = open(members)

-- A mere look must not take a queue over, which would end the leases of format 1's clients.
if not due and ARGV[1] == 'inspect' then
  read_format_1()
  local reply = { 0 }
  for _, owner in ipairs(touched) do
    local e = current[owner]
    if e.kind == 'W' and due_at(e) > now_ms then reply[1] = reply[1] + 1 end
    if e.kind == 'G' and due_at(e) > now_ms then reply[#reply + 1] = e.record end
  end
  reply[#reply + 1] = now_us
  return reply
end

for _, e in ipairs(due or take_over_format_1()) do
  head.lapsed_at = math.max(head.lapsed_at, e.expires_at or 0)
  put(e.owner)
end
local reply = operations[ARGV[1]](unpack(ARGV, 2))

-- A push is only a short cut, so a server that refuses it must not fail the operation.
for _, handoff in ipairs(handoffs) do
  if handoff.channel ~= '' then redis.pcall('PUBLISH', handoff.channel, handoff.message) end
end

reply[#reply + 1] = now_us
return reply
