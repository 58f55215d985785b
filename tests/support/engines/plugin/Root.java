package expander;

import java.util.List;
import java.util.Map;
import org.elasticsearch.Build;
import org.elasticsearch.client.internal.node.NodeClient;
import org.elasticsearch.rest.*;

/** Handles `GET /`, from which clients read the version. The test server lacks the module `rest-root`. */
class Root extends BaseRestHandler {
    @Override
    public String getName() {
        return "main_action";
    }

    @Override
    public List<Route> routes() {
        return List.of(new Route(RestRequest.Method.GET, "/"), new Route(RestRequest.Method.HEAD, "/"));
    }

    @Override
    protected RestChannelConsumer prepareRequest(RestRequest request, NodeClient client) {
        var body = Map.of("version", Map.of("number", Build.current().version()));
        return channel -> channel.sendResponse(new RestResponse(RestStatus.OK, channel.newBuilder().map(body)));
    }
}
