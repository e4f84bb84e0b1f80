-- A user's own tables, which have no version and no constraint to protect them.
CREATE TABLE user_balances (account TEXT, balance INTEGER);
CREATE TABLE user_deposits (id TEXT, account TEXT);
