// Send an InstantSearch request for "sofa", and print the result and its `fields.expander` as JSON.
import searchkit from "searchkit";

const Searchkit = searchkit.default ?? searchkit;
const [host, indexName] = process.argv.slice(2);
const client = new Searchkit({
  connection: { host },
  search_settings: {
    search_attributes: ["title", "text"],
    result_attributes: ["title"],
    highlight_attributes: ["title"],
    facet_attributes: [{ attribute: "brand", field: "brand", type: "string" }],
  },
});

let expanderBlock;
const { results } = await client.handleInstantSearchRequests(
  [{ indexName, params: { query: "sofa", hitsPerPage: 100, facets: ["brand"] } }],
  {
    hooks: {
      afterSearch: async (requests, responses) => {
        expanderBlock = responses[0].fields.expander;
        return responses;
      },
    },
  },
);
console.log(JSON.stringify({ expanderBlock, ...results[0] }));
