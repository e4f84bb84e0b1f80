-- The two steps of a lock that nobody else wants: an acquire of a free name, and the release by its
-- only holder. They write what `fair.lua` would, in half the time. Either gives nothing, and has
-- changed nothing, if the case is not its own. `records.lua` describes the members.

local key = KEYS[1]
local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now_ms = math.floor(now_us / 1000)
-- Formatting a number is slow, and Redis gave the time as text.
local now_us_text = time[1] .. ('000000' .. time[2]):sub(-6)
local now_ms_text = now_us_text:sub(1, -4)

local function indexed(at, record) return ('0'):rep(16 - #at) .. at .. ' ' .. record end

local function read_header_and_due()
  return redis.pcall('ZRANGEBYLEX', key, '-', '(#' .. ('0'):rep(16 - #now_ms_text) .. now_ms_text .. '!')
end

local members = read_header_and_due()

local function member_of(owner)
  return members[1] and redis.call('ZRANGEBYLEX', key, '[@' .. owner .. '\t', '(@' .. owner .. '\n')[1]
end

-- Removes the header, the tombstones that are due, and these members.
local function remove(...)
  local removed = { members[1], ... }
  for place = 2, #members do
    removed[#removed + 1] = members[place]
    removed[#removed + 1] = '@' .. members[place]:sub(19)
  end
  redis.call('ZREM', key, unpack(removed))
end

local function acquire_free(owner, lease, capacity, _, _, label, check_eviction)
  local buried_until, last_fence, rest = (members[1] or '! 0 0 0 0 0 0'):match('^! %d+ (%d+) (%d+)( %d+ %d+ 0)$')
  if not rest or member_of(owner) then return end
  if check_eviction == 'true' then refuse_if_evicting() end
  refuse_if_single_key_lock(KEYS[2])
  local fence, expires_at = math.max(now_us, last_fence + 1), now_ms + lease
  local fence_text, expiry_text = fence == now_us and now_us_text or ('%.0f'):format(fence), ('%.0f'):format(expires_at)
  local record = owner .. '\tG\t' .. fence_text .. '\t' .. capacity .. '\t' .. now_ms_text .. '\t' .. expiry_text .. '\t' .. (label or '')
  local header = '! ' .. expiry_text .. ' ' .. buried_until .. ' ' .. fence_text .. rest .. ' ' .. capacity .. ':1'
  local by_expiry = indexed(expiry_text, record)
  if members[1] then remove() end
  redis.call('ZADD', key, '0', header, '0', '@' .. record, '0', '#' .. by_expiry, '0', 'g' .. by_expiry)
  local idle_at = math.max(expires_at, buried_until + 0, math.floor(fence / 1000) + FENCE_MEMORY_MS)
  redis.call('PEXPIRE', key, idle_at == expires_at and lease or ('%.0f'):format(idle_at - now_ms))
  return { 1, fence, lease + 0, now_us }
end

local function release_sole(owner, tombstone_ms, used_fence)
  local buried_until, fence, rest = (members[1] or ''):match('^! %d+ (%d+) (%d+)( %d+ %d+ 0) %d+:1$')
  local grant = rest and tombstone_ms ~= '0' and not used_fence and member_of(owner)
  local expiry_text = grant and grant:match('^[^\t]*\tG\t%d+\t%d+\t%d+\t(%d+)')
  if not expiry_text or expiry_text + 0 <= now_ms then return end
  local ends_at = now_ms + tombstone_ms
  local end_text, by_expiry = ('%.0f'):format(ends_at), indexed(expiry_text, grant:sub(2))
  local record = owner .. '\tT\t' .. end_text .. '\t0'
  if ends_at > buried_until + 0 then buried_until = end_text end
  remove(grant, '#' .. by_expiry, 'g' .. by_expiry)
  redis.call('ZADD', key, '0', '! 0 ' .. buried_until .. ' ' .. fence .. rest, '0', '@' .. record, '0', '#' .. indexed(end_text, record))
  local idle_at = math.max(buried_until + 0, math.floor(fence / 1000) + FENCE_MEMORY_MS)
  redis.call('PEXPIRE', key, ('%.0f'):format(idle_at - now_ms))
  return { 1, now_us }
end

-- Lua can pass only so many members at once.
local short_step = ARGV[1] == 'acquire' and acquire_free or ARGV[1] == 'release' and release_sole
local short_reply = short_step and not members.err and #members < 500 and short_step(unpack(ARGV, 2))
if short_reply then return short_reply end

