local redis = (function(real)
  local declared = {}
  for _, key in ipairs(KEYS) do declared[key] = true end
  local function checked(call)
    return function(name, ...)
      local key = ...
      if key and not declared[tostring(key)]
          and not string.find(" EXEMPT ", " " .. string.upper(name) .. " ", 1, true) then
        error({err = "ERR Dynamic keys are not allowed in Lua scripts when "
          .. "'allow-key-locking' flag is set. Key was: " .. tostring(key)})
      end
      return call(name, ...)
    end
  end
  return setmetatable({call = checked(real.call), pcall = checked(real.pcall)}, {__index = real})
end)(redis);
