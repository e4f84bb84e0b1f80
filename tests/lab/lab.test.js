// One process, so that these files share their Worker and their browser.
import "./races.js";
import "./settings.js";
import "./access.js";
import "./comparisons.js";
