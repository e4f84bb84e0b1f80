-- A queue in one sorted set, KEYS[1]. One key expires, and is lost, all at once. Every score is 0,
-- so members sort as text, and each kind of member is an index:
--
--   ! BUSY_UNTIL BURIED_UNTIL FENCE LAST_TICKET LAPSED_AT WAITING CAPACITY:COUNT...   the header
--   #DUE RECORD         every entry, by when it runs out
--   @RECORD             every entry, by its owner
--   gEXPIRES_AT RECORD  the grants
--   wTICKET RECORD      the waiters
--
-- The records are those of `queue/record.rs`, and a waiter's ends with its channel.
-- Each command in a script is billed, so changes are gathered and `save` writes them together.

-- By owner: `stored` as Redis has it, and `current` as changed. False is "has no entry".
local head, stored_head, stored, current, touched

-- Numbers are written with %.0f, because tostring rounds them to 14 digits.
local function record_of(e)
  if e.kind == 'W' then
    return ('%s\tW\t%.0f\t%.0f\t%.0f\t%.0f\t%s\t%s'):format(e.owner, e.ticket, e.capacity, e.lease, e.heard_at, e.label, e.channel)
  elseif e.kind == 'G' then
    return ('%s\tG\t%.0f\t%.0f\t%.0f\t%.0f\t%s'):format(e.owner, e.fence, e.capacity, e.since, e.expires_at, e.label)
  end
  return ('%s\tT\t%.0f\t%.0f'):format(e.owner, e.ends_at, e.robbed)
end

local function parse(record)
  local owner, kind, a, b, rest = record:match('^([^\t]*)\t(.)\t(%d+)\t(%d+)(.*)')
  local c, d, label, channel = rest:match('^\t(%d+)\t(%d+)\t([^\t]*)\t?([^\t]*)')
  local e = { owner = owner, kind = kind, label = label, record = record }
  if kind == 'W' then
    e.ticket, e.capacity, e.lease, e.heard_at, e.channel = a + 0, b + 0, c + 0, d + 0, channel
  elseif kind == 'G' then
    e.fence, e.capacity, e.since, e.expires_at = a + 0, b + 0, c + 0, d + 0
  else
    e.ends_at, e.robbed = a + 0, b + 0
  end
  return e
end

local function due_at(e) return e.expires_at or e.ends_at or e.heard_at + SILENCE_MS end

local function add_members(list, e)
  list[#list + 1] = '@' .. e.record
  list[#list + 1] = ('#%016.0f '):format(due_at(e)) .. e.record
  if e.kind ~= 'T' then
    list[#list + 1] = ('%s%016.0f '):format(e.kind:lower(), e.ticket or e.expires_at) .. e.record
  end
end

-- The entry that a member's owner has now, which may no longer be the member's.
local function load(member)
  local record = member:match('^@(.*)') or member:sub(19)
  local owner = record:match('^[^\t]*')
  if current[owner] == nil then
    stored[owner] = parse(record)
    current[owner] = stored[owner]
  end
  return current[owner]
end

local function first_member(from, to)
  return redis.call('ZRANGEBYLEX', key, from, to, 'LIMIT', 0, 1)[1]
end

local function find(owner)
  if current[owner] == nil then
    local member = stored_head and first_member('[@' .. owner .. '\t', '(@' .. owner .. '\n')
    current[owner] = member and load(member) or false
  end
  return current[owner]
end

local function count(e, change)
  if e and e.kind == 'W' then
    head.waiting = head.waiting + change
  elseif e and e.kind == 'G' then
    local holders = (head.capacities[e.capacity] or 0) + change
    head.capacities[e.capacity] = holders > 0 and holders or nil
  end
end

-- Sets an owner's entry, or removes it. Entries are replaced, and never changed in place.
local function put(owner, e)
  count(find(owner), -1)
  count(e, 1)
  current[owner] = e or false
  if not touched[owner] then touched[owner], touched[#touched + 1] = true, owner end
  if e then
    e.owner = owner
    e.record = record_of(e)
    local latest = e.kind == 'T' and 'buried_until' or 'busy_until'
    head[latest] = math.max(head[latest], due_at(e))
  end
end

-- Takes in the header, and gives the entries that have run out. Nothing, if the key is no sorted set.
local function open(members)
  stored_head, stored, current, touched = members[1], {}, {}, {}
  local busy, buried, fence, ticket, lapsed, waiting, capacities =
    (stored_head or '! 0 0 0 0 0 0'):match('^! (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)(.*)')
  if not busy then error('WRONGTYPE') end
  head = {
    busy_until = busy + 0, buried_until = buried + 0, fence = fence + 0, last_ticket = ticket + 0,
    lapsed_at = lapsed + 0, waiting = waiting + 0, capacities = {},
  }
  for capacity, holders in capacities:gmatch(' (%d+):(%d+)') do head.capacities[capacity + 0] = holders + 0 end
  if members.err then return nil end
  local due = {}
  for place = 2, #members do due[place - 1] = load(members[place]) end
  return due
end

-- Lua can pass only some thousands of arguments at once.
local function write(command, words)
  for from = 1, #words, 1000 do
    redis.call(command, key, unpack(words, from, math.min(from + 999, #words)))
  end
end

-- By when all holders and waiters have run out, if nothing more is heard.
local function last_use()
  local at, untouched = head.waiting > 0 and now_ms + SILENCE_MS or 0, 0
  for _, holders in pairs(head.capacities) do untouched = untouched + holders end
  for _, owner in ipairs(touched) do
    local e = current[owner]
    if e and e.kind == 'G' then at, untouched = math.max(at, e.expires_at), untouched - 1 end
  end
  for _, member in ipairs(untouched > 0 and redis.call('ZREVRANGEBYLEX', key, '(h', '[g', 'LIMIT', 0, #touched + 1) or {}) do
    at = math.max(at, (load(member) or {}).expires_at or 0)
  end
  return at
end

-- A full Redis refuses a script's first write if it adds data, and lets the later ones through.
-- So the removal comes first, except where `may_be_refused` and the name has no queue yet.
local function save(may_be_refused)
  local removed, added, is_less_busy = { stored_head or '!' }, {}, false
  for _, owner in ipairs(touched) do
    local old, new = stored[owner], current[owner]
    if (old and old.record) ~= (new and new.record or nil) then
      if old then add_members(removed, old) end
      if new then add_members(added, new) end
      is_less_busy = is_less_busy or old and old.kind ~= 'T' and due_at(old) >= head.busy_until
    end
  end
  if is_less_busy or head.waiting == 0 and not next(head.capacities) then head.busy_until = last_use() end
  local header = ('! %.0f %.0f %.0f %.0f %.0f %.0f'):format(
    head.busy_until, head.buried_until, head.fence, head.last_ticket, head.lapsed_at, head.waiting)
  for capacity, holders in pairs(head.capacities) do header = header .. (' %.0f:%.0f'):format(capacity, holders) end
  if #removed + #added == 1 and header == (stored_head or '! 0 0 0 0 0 0') then return end

  local scored = { '0', header }
  for _, member in ipairs(added) do
    scored[#scored + 1] = '0'
    scored[#scored + 1] = member
  end
  if stored_head or not may_be_refused then write('ZREM', removed) end
  write('ZADD', scored)
  local idle_at = math.max(head.busy_until, head.buried_until, math.floor(head.fence / 1000) + FENCE_MEMORY_MS)
  redis.call('PEXPIRE', key, ('%.0f'):format(math.max(1, idle_at - now_ms)))
end

-- Format 1 is one string: the last fence, then a line for each grant, waiter and tombstone.
local function read_format_1()
  local text = redis.call('GET', key)
  head.fence = tonumber(text:match('^%d+')) or error('WRONGTYPE')
  for owner, ends_at in text:gmatch('\nT (%S+) (%d+)') do
    put(owner, { kind = 'T', ends_at = ends_at + 0, robbed = 0 })
  end
  for owner, capacity, fence, expires_at in text:gmatch('\nG (%S+) (%d+) (%d+) (%d+)') do
    put(owner, { kind = 'G', fence = fence + 0, capacity = capacity + 0, since = math.floor(fence / 1000), expires_at = expires_at + 0, label = '' })
  end
  for owner, capacity, lease, heard_at in text:gmatch('\nW (%S+) (%d+) (%d+) (%d+)') do
    head.last_ticket = head.last_ticket + 1
    put(owner, { kind = 'W', ticket = head.last_ticket, capacity = capacity + 0, lease = lease + 0, heard_at = heard_at + 0, label = '', channel = '' })
  end
end

-- The clients of format 1 cannot read a sorted set, so none of them is granted anything afterwards.
-- For that reason too, its waiters get no pushes.
local function take_over_format_1()
  read_format_1()
  redis.call('DEL', key)
  save()
  return open(read_header_and_due())
end

