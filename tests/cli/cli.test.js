// One process, so that these files share their database servers.
import "./start.js";
import "./clients.js";
import "./locks.js";
import "./migrations.js";
import "./prepared.js";
import "./run.js";
import "./stores.js";
