import co.elastic.clients.elasticsearch.ElasticsearchClient;
import co.elastic.clients.elasticsearch._types.query_dsl.Query;
import co.elastic.clients.elasticsearch.core.search.ResponseBody;
import co.elastic.clients.json.jackson.JacksonJsonpMapper;
import co.elastic.clients.transport.rest_client.RestClientTransport;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.*;
import org.apache.http.HttpHost;
import org.elasticsearch.client.RestClient;

/** Searches with Elastic's typed client, and prints the explanations that it exposes. */
public class Search {
    public static void main(String[] urlAndIndex) throws Exception {
        String index = urlAndIndex[1];
        Query sofa = Query.of(q -> q.match(m -> m.field("title").query("sofa")));
        var http = RestClient.builder(HttpHost.create(urlAndIndex[0])).build();
        try (var client = new ElasticsearchClient(new RestClientTransport(http, new JacksonJsonpMapper()))) {
            var response = client.search(
                s -> s.index(index).query(sofa).size(100).aggregations("brands", a -> a.terms(t -> t.field("brand"))),
                ObjectNode.class);
            var msearchResponse = client.msearch(
                m -> m.searches(s -> s.header(h -> h.index(index)).body(b -> b.query(sofa).size(100))),
                ObjectNode.class);
            var buckets = response.aggregations().get("brands").sterms().buckets().array();
            System.out.println(new ObjectMapper().writeValueAsString(Map.of(
                "search", extractExplanations(response),
                "msearch", extractExplanations(msearchResponse.responses().get(0).result()),
                "count", client.count(c -> c.index(index).query(sofa)).count(),
                "facets", buckets.stream().mapToLong(bucket -> bucket.docCount()).sum())));
        }
    }

    static Map<String, Object> extractExplanations(ResponseBody<ObjectNode> response) {
        return Map.of(
            "total", response.hits().total().value(),
            "block", response.fields().get("expander").to(Map.class),
            "hits", response.hits().hits().stream()
                .map(hit -> hit.fields().get("expander"))
                .filter(Objects::nonNull)
                .map(field -> field.to(List.class))
                .toList());
    }
}
