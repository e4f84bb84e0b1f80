// One file, so that the suites share their servers.
import "./overtaken.js";
import "./fences.js";
import "./outcomes.js";
import "./connections.js";
